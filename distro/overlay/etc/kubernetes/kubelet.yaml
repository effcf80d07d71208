# Files in /var/config/kubelet.conf.d override these settings.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
authentication:
  x509:
    clientCAFile: /var/config/ca.crt
# The default is on the read-only root.
volumePluginDir: /var/lib/kubelet/volume-plugins
