# The least that lwj needs in one namespace: kubectl apply -f deploy/rbac.yaml
# For a namespace other than default, add -n NAME and change the last line.

# Whoever submits. Bind this role to a person in place of the account, if people submit.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lwj-submitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lwj-submitter}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  # Optional: for the invitation of lwj workers add, and for a job's --env and --cwd. lwj reads no Secret.
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  # Optional: without it, a job that is sent standard input fails.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # Optional: without it, a Job whose pods are refused waits and does not say why.
  - {apiGroups: [""], resources: [events], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lwj-submitter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lwj-submitter}
subjects: [{kind: ServiceAccount, name: lwj-submitter}]
---
# The pods of a job on several nodes, which trade addresses and certificates as annotations.
# Name it in the settings: service-account = "lwj-pods". A job on one node needs no account, nor do workers.
apiVersion: v1
kind: ServiceAccount
metadata: {name: lwj-pods}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: lwj-pods}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: lwj-pods}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: lwj-pods}
subjects: [{kind: ServiceAccount, name: lwj-pods}]
---
# Optional: without it, a job that fits no node waits instead of failing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: lwj-see-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lwj-see-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lwj-see-nodes}
subjects: [{kind: ServiceAccount, name: lwj-submitter, namespace: default}]
