version: 1
hostname: node1
network:
  address: 10.0.0.11/24
  gateway: 10.0.0.1
  nameservers: [10.0.0.2]
  routes:
    - {to: 10.244.2.0/24, via: 10.0.0.12}
pool:
  cores: 2
  memory: 2GiB
kubernetes:
  podCIDR: 10.244.1.0/24
  clusterCIDR: 10.244.0.0/16
