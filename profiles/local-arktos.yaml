# Arktos, 2 x 2, on this Linux host, which needs cgroup v1.
# Put your server tarball beside this file, or pass --release.
apiVersion: scaleout/v1
name: arktos
provider:
  local: {}
release:
  distribution: arktos
  version: "1.0.0"
  source: kubernetes-server-linux-amd64.tar.gz
tenantPartitions:
  count: 2
resourcePartitions:
  count: 2
