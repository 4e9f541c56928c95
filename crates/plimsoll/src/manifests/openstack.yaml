apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-cloud-config"
  labels:
    clusterctl.cluster.x-k8s.io/move: "true"
data:
  clouds.yaml: "${OPENSTACK_CLOUD_YAML_B64}"
  cacert: ${OPENSTACK_CLOUD_CACERT_B64:=""}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  identityRef:
    name: "${CLUSTER_NAME}-cloud-config"
    cloudName: "${OPENSTACK_CLOUD}"
  externalNetwork:
    id: "${OPENSTACK_EXTERNAL_NETWORK_ID}"
  network: #only own-network
    id: "${OPENSTACK_NETWORK_ID}" #only own-network
  managedSubnets: #not own-network
  - cidr: "${OPENSTACK_NODE_CIDR:=10.6.0.0/24}" #not own-network
    dnsNameservers: [${OPENSTACK_DNS_NAMESERVERS}] #not own-network
  # Nodes may reach each other on any port, so that any network plugin works.
  managedSecurityGroups:
    allowAllInClusterTraffic: true
  apiServer: #not without-lb
    managedLoadBalancer: #not without-lb
      enabled: true #not without-lb
  bastion: #only bastion
    enabled: true #only bastion
    spec: #only bastion
      flavor: {filter: {name: "${OPENSTACK_BASTION_MACHINE_FLAVOR}"}} #only bastion
      image: {filter: {name: "${OPENSTACK_BASTION_IMAGE_NAME}"}} #only bastion
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}" #only bastion
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      flavor: {filter: {name: "${OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR}"}}
      image: {filter: {name: "${OPENSTACK_IMAGE_NAME}"}}
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      flavor: {filter: {name: "${OPENSTACK_NODE_MACHINE_FLAVOR}"}}
      image: {filter: {name: "${OPENSTACK_IMAGE_NAME}"}}
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["${POD_CIDR:=192.168.0.0/16}"]
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackCluster
    name: "${CLUSTER_NAME}"
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "${CLUSTER_NAME}-control-plane"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  replicas: ${CONTROL_PLANE_MACHINE_COUNT:=1}
  version: "${KUBERNETES_VERSION}"
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    clusterConfiguration:
      controllerManager:
        extraArgs: [{name: cloud-provider, value: external}]
    initConfiguration:
      nodeRegistration: &node
        name: "{{ local_hostname }}"
        kubeletExtraArgs:
        - {name: cloud-provider, value: external}
        # A Machine then finds its Node before the cloud controller is installed.
        - {name: provider-id, value: "openstack:///{{ instance_id }}"}
    joinConfiguration:
      nodeRegistration: *node
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ local_hostname }}"
          kubeletExtraArgs:
          - {name: cloud-provider, value: external}
          - {name: provider-id, value: "openstack:///{{ instance_id }}"}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT:=1}
  selector:
    matchLabels: {cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"}
  template:
    metadata:
      labels: {cluster.x-k8s.io/cluster-name: "${CLUSTER_NAME}"}
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: "${KUBERNETES_VERSION}"
      failureDomain: "${OPENSTACK_FAILURE_DOMAIN:=nova}"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-md-0"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: "${CLUSTER_NAME}-md-0"
