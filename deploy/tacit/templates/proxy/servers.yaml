{{- if eq (include "tacit.mode" .) "proxy" }}
{{- $proxy := .Values.proxy }}
{{- if not (contains "://" (required "give the store with --set proxy.store=STORE" $proxy.store)) }}
  {{- fail "the store is a directory, which a pod would lose. Make it on s3://, gs://, az:// or tacit://" }}
{{- end }}
{{- if not (regexMatch "^[0-9a-f]{32}$" (toString $proxy.storeId)) }}
  {{- fail "proxy.storeId must be the ID in the key's path, TACIT_HOME/stores/ID/key" }}
{{- end }}
{{- range $name, $count := dict "proxy.standbys" $proxy.standbys "worker.replicas" .Values.worker.replicas }}
  {{- if not (regexMatch "^[0-9]+$" (toString $count)) }}
    {{- fail (print $name " must be a count, such as 0 or 1") }}
  {{- end }}
{{- end }}
{{- /* Even a lone server stands by. Any other would take the store from a live one when it restarts. */}}
{{- $args := list "serve" $proxy.store "--standby" "--config" "/etc/tacit/tacit.toml" "--listen" "0.0.0.0:6379" "--metrics" "0.0.0.0:9379" "--allow-plaintext-metrics" }}
{{- if int .Values.worker.replicas }}
  {{- $args = concat $args (list "--workers" "0.0.0.0:7380") }}
{{- end }}
{{- $selector := include "tacit.selector" (list .Release.Name "proxy") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $selector | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-proxy
  replicas: {{ add1 $proxy.standbys }}
  # A standby is never ready, so neither a start nor an update may wait for one.
  podManagementPolicy: Parallel
  updateStrategy:
    type: {{ if int $proxy.standbys }}OnDelete{{ else }}RollingUpdate{{ end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "tacit.proxyPod" (list . "proxy" $args) | nindent 4 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $proxy.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote $proxy.volume.size }}
---
# Clients reach only the server that is ready, which is the one that has the store.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  annotations: {{ toJson $proxy.serviceAnnotations }}
spec:
  type: {{ quote $proxy.serviceType }}
  selector: {{- $selector | nindent 4 }}
  ports:
    - name: redis
      port: 6379
      targetPort: redis
---
# Gives each server a name in DNS, at which a standby's metrics can be read too.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-proxy
  labels: {{- $selector | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- $selector | nindent 4 }}
  ports:
    - name: metrics
      port: 9379
{{- end }}
