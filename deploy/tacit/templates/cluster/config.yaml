{{- if eq (include "tacit.mode" .) "cluster" }}
{{- $config := required "give the config with --set-file config=DIR/cluster.toml" .Values.config | fromToml }}
{{- if not (and $config.store $config.shards $config.balancers) }}
  {{- fail "config is not a cluster.toml. Give it with --set-file, not --set" }}
{{- end }}
{{- if not (contains "://" $config.store) }}
  {{- fail "the store is a directory, which a pod would lose. Make the cluster on s3://, gs:// or az://" }}
{{- end }}
{{- $pattern := printf "%s-shard-{n}.%s-shard:7200" .Release.Name .Release.Name }}
{{- range $index, $address := $config.shards }}
  {{- if ne $address (replace "{n}" (toString $index) $pattern) }}
    {{- fail (printf "run `tacit cluster init` again with --shard-address '%s'" $pattern) }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data:
  cluster.toml: {{ .Values.config | quote }}
{{- end }}
