# A cluster as a user would write it. It takes the same variables as the templates that come with
# Cluster API Provider OpenStack, and one more: WITH_LOAD_BALANCER.
apiVersion: v1
kind: Secret
metadata: {name: "${CLUSTER_NAME}-credentials"}
data:
  clouds.yaml: "${OPENSTACK_CLOUD_YAML_B64}"
  cacert: "${OPENSTACK_CLOUD_CACERT_B64}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata: {name: "${CLUSTER_NAME}"}
spec:
  identityRef: {name: "${CLUSTER_NAME}-credentials", cloudName: "${OPENSTACK_CLOUD}"}
  externalNetwork: {id: "${OPENSTACK_EXTERNAL_NETWORK_ID}"}
  managedSubnets:
  - {cidr: 10.6.0.0/24, dnsNameservers: ["${OPENSTACK_DNS_NAMESERVERS}"]}
  managedSecurityGroups:
    clusterNodesSecurityGroupRules:
    - name: routes
      direction: ingress
      protocol: tcp
      portRangeMin: 179
      portRangeMax: 179
      remoteManagedGroups: [controlplane, worker]
    - name: tunnels
      direction: ingress
      protocol: "4"
      remoteManagedGroups: [controlplane, worker]
  apiServer:
    managedLoadBalancer:
      enabled: ${WITH_LOAD_BALANCER}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: "${CLUSTER_NAME}"}
spec:
  infrastructureRef:
    {apiGroup: infrastructure.cluster.x-k8s.io, kind: OpenStackCluster, name: "${CLUSTER_NAME}"}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata: {name: "${CLUSTER_NAME}-control-plane"}
spec:
  template:
    spec:
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
      image: {filter: {name: "${OPENSTACK_IMAGE_NAME}"}}
      flavor: {filter: {name: "${OPENSTACK_CONTROL_PLANE_MACHINE_FLAVOR}"}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata: {name: "${CLUSTER_NAME}-md-0"}
spec:
  template:
    spec:
      sshKeyName: "${OPENSTACK_SSH_KEY_NAME}"
      image: {filter: {name: "${OPENSTACK_IMAGE_NAME}"}}
      flavor: {filter: {name: "${OPENSTACK_NODE_MACHINE_FLAVOR}"}}
