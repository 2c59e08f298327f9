{{- if eq (include "tacit.mode" .) "cluster" }}
{{- range $role := list "balancer" "shard" }}
---
# Gives each pod a name in DNS.
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "tacit.selector" (list $.Release.Name $role) | nindent 4 }}
  ports:
    - name: grpc
      port: {{ include "tacit.port" $role }}
{{- end }}
{{- range $index, $address := (fromToml .Values.config).balancers }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-balancer-{{ $index }}
  annotations: {{ toJson $.Values.balancer.serviceAnnotations }}
spec:
  type: {{ quote $.Values.balancer.serviceType }}
  selector:
    statefulset.kubernetes.io/pod-name: {{ $.Release.Name }}-balancer-{{ $index }}
  ports:
    - name: grpc
      port: {{ splitList ":" $address | last | int }}
      targetPort: grpc
{{- end }}
{{- end }}
