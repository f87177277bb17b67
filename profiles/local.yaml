# Two tenant partitions of stock Kubernetes on this Linux host, each with one node.
apiVersion: scaleout/v1
name: local
provider:
  local: {}
release:
  distribution: kubernetes
  version: "1.34.3"
tenantPartitions:
  count: 2
resourcePartitions:
  count: 2
