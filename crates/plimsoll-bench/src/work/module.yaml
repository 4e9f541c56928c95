# One module. Its Deployment has no replicas, as the runtimes have no nodes.
apiVersion: v1
kind: ServiceAccount
metadata: {name: NAME, namespace: kyma-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: NAME, namespace: kyma-system}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: NAME, namespace: kyma-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: NAME}
subjects: [{kind: ServiceAccount, name: NAME, namespace: kyma-system}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: NAME, namespace: kyma-system}
data: {level: info}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME, namespace: kyma-system}
spec:
  replicas: 0
  selector:
    matchLabels: {app: NAME}
  template:
    metadata:
      labels: {app: NAME}
    spec:
      serviceAccountName: NAME
      containers:
        - name: manager
          image: localhost/NAME:1.0.0
          envFrom: [{configMapRef: {name: NAME}}]
