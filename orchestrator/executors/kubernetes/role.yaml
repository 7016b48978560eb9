# The rights that `hwmatrix run --on kubernetes` needs, all within one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hwmatrix
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, deletecollection]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # For output that is too large for the log. A WebSocket opens with GET, and newer servers check `create` too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # For why a pod is not made or does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # For `pass_env`, and for lists of tests. Their Job owns them, so they go with it.
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [create]
  # Only for cells with `nodes`, whose pods find each other through a Service. Their Job owns it too.
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [list]
