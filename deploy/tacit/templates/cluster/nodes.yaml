{{- if eq (include "tacit.mode" .) "cluster" }}
{{- $config := fromToml .Values.config }}
{{- range $role := list "balancer" "shard" }}
{{- $own := get $.Values $role }}
{{- $selector := include "tacit.selector" (list $.Release.Name $role) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- $selector | nindent 4 }}
spec:
  serviceName: {{ $.Release.Name }}-{{ $role }}
  replicas: {{ get $config (print $role "s") | len }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
    spec:
      {{- with $.Values.runtimeClassName }}
      runtimeClassName: {{ quote . }}
      {{- end }}
      {{- with $own.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      # Kubernetes would add variables named TACIT_*, for a release called tacit.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      securityContext: {{ toJson $.Values.podSecurityContext }}
      nodeSelector: {{ toJson $own.nodeSelector }}
      tolerations: {{ toJson $own.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
      containers:
        - name: {{ $role }}
          image: {{ required "give an image that has tacit on its PATH, with --set image=NAME" $.Values.image | quote }}
          command: [tacit]
          {{- $listen := print "0.0.0.0:" (include "tacit.port" $role) }}
          args: {{ concat (list "cluster" $role "--dir" "/etc/tacit" "--index" "$(INDEX)" "--listen" $listen) $own.extraArgs | toStrings | toJson }}
          env:
            - name: INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          {{- with $own.storeSecret }}
          envFrom:
            - secretRef:
                name: {{ quote . }}
          {{- end }}
          ports:
            - name: grpc
              containerPort: {{ include "tacit.port" $role }}
          # A shard listens while it waits for its key, and must be reachable to get it.
          readinessProbe:
            tcpSocket:
              port: grpc
          resources: {{ toJson $own.resources }}
          securityContext: {{ toJson $.Values.securityContext }}
          volumeMounts:
            - name: config
              mountPath: /etc/tacit/cluster.toml
              subPath: cluster.toml
              readOnly: true
            {{- if not $config.attestation }}
            - name: secrets
              mountPath: /etc/tacit/{{ $role }}s
              readOnly: true
            {{- end }}
            {{- range $.Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $.Release.Name }}-config
        {{- if not $config.attestation }}
        - name: secrets
          secret:
            secretName: {{ quote $own.secret }}
            defaultMode: 0440
        {{- end }}
        {{- range $.Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
