{{- if and (eq (include "tacit.mode" .) "proxy") (int .Values.worker.replicas) }}
{{- $args := list "worker" .Values.proxy.store "--server" (print .Release.Name "-writer:7380") }}
{{- $selector := include "tacit.selector" (list .Release.Name "worker") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ int .Values.worker.replicas }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template: {{- include "tacit.proxyPod" (list . "worker" $args) | nindent 4 }}
---
# Leads workers to the server that is ready. Unlike the clients' Service, it is never public.
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-writer
spec:
  selector: {{- include "tacit.selector" (list .Release.Name "proxy") | nindent 4 }}
  ports:
    - name: workers
      port: 7380
      targetPort: workers
{{- end }}
