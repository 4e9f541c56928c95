apiVersion: v1
kind: Namespace
metadata: {name: azure}
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: azure}
stringData: {clientSecret: $SECRET}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterIdentity
metadata: {name: login, namespace: azure}
spec:
  type: ServicePrincipal
  tenantID: $TENANT
  clientID: $CLIENT
  clientSecret: {name: login, namespace: azure}
  allowedNamespaces: {list: [azure]}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata: {name: small, namespace: azure}
spec:
  template:
    spec:
      vmSize: Standard_D2s_v3
      osDisk: {osType: Linux, diskSizeGB: 128}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata: {name: managed, namespace: azure}
spec:
  identityRef: {kind: AzureClusterIdentity, name: login}
  subscriptionID: $SUBSCRIPTION
  location: eastus
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata: {name: brought, namespace: azure}
spec:
  identityRef: {kind: AzureClusterIdentity, name: login}
  subscriptionID: $SUBSCRIPTION
  location: eastus
  networkSpec:
    vnet: {name: shared, resourceGroup: networking}
    subnets:
    - {name: control-plane, role: control-plane}
    - {name: nodes, role: node}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: managed, namespace: azure}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AzureCluster, name: managed}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: brought, namespace: azure}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AzureCluster, name: brought}
