{{/* The port that the pods of a role listen on. */}}
{{- define "tacit.port" -}}
{{- eq . "shard" | ternary 7200 7100 -}}
{{- end -}}

{{/* The labels that select a role's pods. It takes the release's name and the role. */}}
{{- define "tacit.selector" -}}
app.kubernetes.io/name: tacit
app.kubernetes.io/instance: {{ index . 0 | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end -}}

{{/* The mode, which must be one of the two. */}}
{{- define "tacit.mode" -}}
{{- if not (has .Values.mode (list "cluster" "proxy")) }}
  {{- fail "mode must be cluster or proxy" }}
{{- end }}
{{- .Values.mode }}
{{- end -}}
