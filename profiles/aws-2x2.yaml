# Arktos on EC2: two tenant partitions, and two resource partitions of two nodes each.
# Put in your release and your own address before `scaleout up`.
apiVersion: scaleout/v1
name: perf
provider:
  aws:
    zone: us-west-2a
    publicNodes: true # A NAT gateway would take a sixth Elastic IP, and a new account has five.
release:
  distribution: arktos
  version: "1.0.0"
  source: kubernetes-server-linux-amd64.tar.gz
network:
  allowedCidrs: [203.0.113.0/24]
tenantPartitions:
  count: 2
  master: {machineType: m6i.xlarge, dataDisk: 50GB}
resourcePartitions:
  count: 2
  master: {machineType: m6i.xlarge, dataDisk: 50GB}
  pools:
    default: {count: 2, machineType: m6i.xlarge, bootDisk: 100GB}
