# Just enough of Cluster API's central kinds for a provider to work against.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Cluster, plural: clusters, shortNames: [cl], categories: [cluster-api]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        description: A stand-in for Cluster API's Cluster. It keeps any field.
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - name: Infra ready
      type: string
      jsonPath: .status.conditions[?(@.type=="InfrastructureReady")].status
    - {name: Endpoint, type: string, jsonPath: .spec.controlPlaneEndpoint.host}
    - {name: Paused, type: string, jsonPath: '.status.conditions[?(@.type=="Paused")].status'}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines, shortNames: [ma], categories: [cluster-api]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        description: A stand-in for Cluster API's Machine. It keeps any field.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [clusterName, infrastructureRef]
            properties:
              clusterName: {type: string, minLength: 1, maxLength: 63}
              infrastructureRef: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    additionalPrinterColumns:
    - {name: Cluster, type: string, jsonPath: .spec.clusterName}
    - {name: Phase, type: string, jsonPath: .status.phase}
    - name: Infra ready
      type: string
      jsonPath: .status.conditions[?(@.type=="InfrastructureReady")].status
    - {name: Provider ID, type: string, jsonPath: .spec.providerID}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinepools.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: MachinePool, plural: machinepools, shortNames: [mp], categories: [cluster-api]}
  versions:
  - name: v1beta2
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        description: A stand-in for Cluster API's MachinePool. It keeps any field.
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [clusterName]
            properties:
              clusterName: {type: string, minLength: 1, maxLength: 63}
              replicas: {type: integer, format: int32, default: 1}
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    additionalPrinterColumns:
    - {name: Cluster, type: string, jsonPath: .spec.clusterName}
    - {name: Desired, type: integer, jsonPath: .spec.replicas}
    - {name: Current, type: integer, jsonPath: .status.replicas}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
