apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: demo
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackCluster
    name: demo
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: demo
spec:
  identityRef: {name: demo-credentials, cloudName: lab}
  managedSubnets:
  - cidr: 10.6.0.0/24
  managedSecurityGroups: {}
  apiServer:
    managedLoadBalancer: {enabled: true}
  bastion:
    enabled: true
    spec:
      flavor: {filter: {name: m1.small}}
      image: {filter: {name: ubuntu-2404}}
      sshKeyName: lab
---
# What a bootstrap provider would write for each machine.
apiVersion: v1
kind: Secret
metadata:
  name: demo-bootstrap
stringData:
  value: "#cloud-config\n"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: cp-0
  labels:
    cluster.x-k8s.io/cluster-name: demo
    cluster.x-k8s.io/control-plane: ""
spec:
  clusterName: demo
  bootstrap: {dataSecretName: demo-bootstrap}
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackMachine
    name: cp-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachine
metadata:
  name: cp-0
  labels:
    cluster.x-k8s.io/cluster-name: demo
    cluster.x-k8s.io/control-plane: ""
spec:
  flavor: {filter: {name: m1.medium}}
  image: {filter: {name: ubuntu-2404}}
  sshKeyName: lab
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: worker-0
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  clusterName: demo
  bootstrap: {dataSecretName: demo-bootstrap}
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackMachine
    name: worker-0
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachine
metadata:
  name: worker-0
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  flavor: {filter: {name: m1.medium}}
  image: {filter: {name: ubuntu-2404}}
  sshKeyName: lab
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: worker-1
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  clusterName: demo
  bootstrap: {dataSecretName: demo-bootstrap}
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackMachine
    name: worker-1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachine
metadata:
  name: worker-1
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  flavor: {filter: {name: m1.medium}}
  image: {filter: {name: ubuntu-2404}}
  sshKeyName: lab
