LINUX_2.6 {
    global: __vdso_*;
    local: *;
};
