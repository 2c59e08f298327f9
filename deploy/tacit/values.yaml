# `cluster` runs the balancers and shards of a confidential cluster.
# `proxy` runs `tacit serve`, with any standbys and workers.
mode: cluster

# An image that has `tacit` on its PATH. A proxy's also needs `sh` and coreutils.
image: ""
imagePullSecrets: []

# A cluster's cluster.toml, which sets the numbers of pods: --set-file config=DIR/cluster.toml
config: ""

# The runtime class that starts each pod in a confidential VM.
runtimeClassName: ""

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# More for every pod, such as the mount of configfs that attestation needs.
extraVolumes: []
extraVolumeMounts: []

balancer:
  # The Secret made from DIR/balancers. With attestation it is not used.
  secret: tacit-balancers
  # A gateway picks its balancer, so each one has a Service of this type.
  serviceType: ClusterIP
  serviceAnnotations: {}
  extraArgs: []
  resources: {}
  nodeSelector: {}
  tolerations: []

shard:
  # The Secret made from DIR/shards. With attestation it is not used.
  secret: tacit-shards
  # A Secret whose entries become variables, such as AWS_ACCESS_KEY_ID.
  storeSecret: ""
  serviceAccountName: ""
  extraArgs: []
  resources: {}
  nodeSelector: {}
  tolerations: []

proxy:
  # A store that `tacit init` has made, on s3://, gs://, az:// or tacit://.
  store: ""
  # The ID in the key's path, TACIT_HOME/stores/ID/key.
  storeId: ""
  # A Secret with that file as `key`. For tacit://, it has the access file too, under its own name.
  keySecret: tacit-key
  # A Secret with the entry `passphrase`, if the key has one.
  passphraseSecret: ""
  # A Secret with `tacit.toml`, which must have users and [tls], and any files that it names. To do without
  # TLS, add --allow-plaintext to extraArgs.
  configSecret: tacit-config
  # A Secret whose entries become variables, such as AWS_ACCESS_KEY_ID.
  storeSecret: ""
  serviceAccountName: ""
  # Servers that wait to take over. With any, a pod is updated only when you delete it.
  standbys: 0
  # Each server's volume, at /var/lib/tacit. It holds the pins, and has room for an audit log.
  volume:
    size: 1Gi
    storageClassName: ""
  serviceType: ClusterIP
  serviceAnnotations: {}
  extraArgs: []
  resources: {}
  nodeSelector: {}
  tolerations: []

# Workers get the proxy's store, key, passphrase, variables and service account.
worker:
  replicas: 0
  extraArgs: []
  resources: {}
  nodeSelector: {}
  tolerations: []
