# `scaleout schema` prints every field, for your editor.
apiVersion: scaleout/v1
name: << name >>

provider:
<%- if provider == "gce" %>
  gce: {project: my-project, zone: us-west2-b}

network:
  allowedCidrs: []       # who may reach the cluster, such as [203.0.113.7/32]
<%- elif provider == "aws" %>
  aws: {zone: us-west-2a}

network:
  allowedCidrs: []       # who may reach the cluster, such as [203.0.113.7/32]
<%- else %>
  local: {}              # machines on this Linux host; `outbound: true` lets them pull images
<%- endif %>

release:
<%- if arktos %>
  distribution: arktos
  version: "1.0.0"
  source: kubernetes-server-linux-amd64.tar.gz   # or a folder of binaries, or a URL
<%- else %>
  distribution: kubernetes   # downloaded for you; `arktos` needs a `source`
  version: "1.34.3"
<%- endif %>

tenantPartitions:        # control planes that hold pods and services
  count: 2

resourcePartitions:      # groups of nodes
  count: 2
  pools:
    default: {count: 1}  # machines in each partition
