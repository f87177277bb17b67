# Arktos with Mizar on Compute Engine: two tenant partitions, and two resource partitions of two nodes each.
# Put in your project, your release and your own address before `scaleout up`.
# Read docs/mizar.md first: it says what has and has not run.
apiVersion: scaleout/v1
name: mizar
provider:
  gce:
    project: my-project
    zone: us-west2-b
release:
  distribution: arktos
  version: "1.0.0"
  source: kubernetes-server-linux-amd64.tar.gz
network:
  provider: mizar
  allowedCidrs: [203.0.113.0/24]
tenantPartitions:
  count: 2
  # These also run Mizar's operator and a daemon.
  master: {machineType: n2-standard-8, dataDisk: 50GB}
resourcePartitions:
  count: 2
  master: {machineType: n2-standard-4, dataDisk: 50GB}
  pools:
    default: {count: 2, machineType: n2-standard-4, bootDisk: 100GB}
