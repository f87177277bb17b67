apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata:
  name: networks.arktos.futurewei.com
  # Makes the kind exist in every tenant.
  labels: {arktos.futurewei.com/crd-sharing-policy: forced}
spec:
  group: arktos.futurewei.com
  scope: Tenant
  names: {kind: Network, plural: networks, shortNames: [net]}
  versions: [{name: v1, served: true, storage: true}]
  subresources: {status: {}}
  additionalPrinterColumns:
    - {name: Type, type: string, JSONPath: .spec.type}
    - {name: Phase, type: string, JSONPath: .status.phase}
    - {name: DNS, type: string, JSONPath: .status.dnsServiceIP}
