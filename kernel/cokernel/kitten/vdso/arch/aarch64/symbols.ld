LINUX_2.6.39 {
    global: __kernel_*;
    local: *;
};
