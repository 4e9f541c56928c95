apiVersion: v1 #not workload-identity
kind: Secret #not workload-identity
metadata: #not workload-identity
  name: "${CLUSTER_NAME}-identity" #not workload-identity
  labels: #not workload-identity
    clusterctl.cluster.x-k8s.io/move: "true" #not workload-identity
data: #not workload-identity
  clientSecret: "${AZURE_CLIENT_SECRET_B64}" #not workload-identity
--- #not workload-identity
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureClusterIdentity
metadata:
  name: "${CLUSTER_NAME}-identity"
spec:
  type: WorkloadIdentity #only workload-identity
  type: ServicePrincipal #not workload-identity
  clientSecret: {name: "${CLUSTER_NAME}-identity", namespace: "${NAMESPACE}"} #not workload-identity
  clientID: "${AZURE_CLIENT_ID}"
  tenantID: "${AZURE_TENANT_ID}"
  allowedNamespaces:
    list: ["${NAMESPACE}"]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  identityRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: AzureClusterIdentity
    name: "${CLUSTER_NAME}-identity"
  subscriptionID: "${AZURE_SUBSCRIPTION_ID}"
  location: "${AZURE_LOCATION}"
  resourceGroup: "${AZURE_RESOURCE_GROUP:=${CLUSTER_NAME}}"
  networkSpec: #only private
    apiServerLB: {type: Internal} #only private
    controlPlaneOutboundLB: {frontendIPsCount: 1} #only private
  bastionSpec: #only private
    azureBastion: {} #only private
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-control-plane"
spec:
  template:
    spec:
      vmSize: "${AZURE_CONTROL_PLANE_MACHINE_TYPE:=Standard_D2s_v3}"
      sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64:=""}
      osDisk: {osType: Linux, diskSizeGB: 128}
      # etcd does not compete with the system for writes.
      dataDisks: [{nameSuffix: etcd, lun: 0, diskSizeGB: 256}]
      identity: UserAssigned #only workload-identity
      userAssignedIdentities: [{providerID: "azure://${AZURE_NODE_IDENTITY_ID}"}] #only workload-identity
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: "${CLUSTER_NAME}-md-0"
spec:
  template:
    spec:
      vmSize: "${AZURE_NODE_MACHINE_TYPE:=Standard_D2s_v3}"
      sshPublicKey: ${AZURE_SSH_PUBLIC_KEY_B64:=""}
      osDisk: {osType: Linux, diskSizeGB: 128}
      spotVMOptions: {evictionPolicy: Delete} #only spot
      identity: UserAssigned #only workload-identity
      userAssignedIdentities: [{providerID: "azure://${AZURE_NODE_IDENTITY_ID}"}] #only workload-identity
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
    kind: AzureCluster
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
        kind: AzureMachineTemplate
        name: "${CLUSTER_NAME}-control-plane"
  kubeadmConfigSpec:
    diskSetup:
      filesystems: [{device: /dev/disk/azure/scsi1/lun0, filesystem: ext4, label: etcd, partition: none}]
    mounts: [[LABEL=etcd, /var/lib/etcd-disk]]
    files:
    - path: /etc/kubernetes/azure.json
      permissions: "0644"
      contentFrom:
        secret: {name: "${CLUSTER_NAME}-control-plane-azure-json", key: control-plane-azure.json}
    # An internal load balancer does not answer its own members, so each one asks itself: the #only private
    # first from the start, and the others once they have joined. #only private
    preKubeadmCommands: #only private
    - test ! -e /run/kubeadm/kubeadm.yaml || echo '127.0.0.1 apiserver.${CLUSTER_NAME}.capz.io' >> /etc/hosts #only private
    postKubeadmCommands: #only private
    - test -e /run/kubeadm/kubeadm.yaml || echo '127.0.0.1 apiserver.${CLUSTER_NAME}.capz.io' >> /etc/hosts #only private
    clusterConfiguration:
      etcd:
        local: {dataDir: /var/lib/etcd-disk/data}
      controllerManager:
        extraArgs:
        - {name: cloud-provider, value: external}
        - {name: cluster-name, value: "${CLUSTER_NAME}"}
        # Azure's cloud controller hands out the pods' ranges.
        - {name: allocate-node-cidrs, value: "false"}
    initConfiguration:
      nodeRegistration: &node
        name: "{{ local_hostname }}"
        kubeletExtraArgs: [{name: cloud-provider, value: external}]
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
      files:
      - path: /etc/kubernetes/azure.json
        permissions: "0644"
        contentFrom:
          secret: {name: "${CLUSTER_NAME}-md-0-azure-json", key: worker-node-azure.json}
      joinConfiguration:
        nodeRegistration:
          name: "{{ local_hostname }}"
          kubeletExtraArgs: [{name: cloud-provider, value: external}]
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
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "${CLUSTER_NAME}-md-0"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: "${CLUSTER_NAME}-md-0"
