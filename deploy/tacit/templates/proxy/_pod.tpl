{{/*
Puts the key in place. A Secret's files belong to root, so they are copied to get mode 0600. The
copies are in memory and TACIT_HOME only links to them, so that no snapshot of the volume has the
key. The chmod undoes what fsGroup does to a volume at each mount.
*/}}
{{- define "tacit.placeKey" -}}
umask 077
install -m 600 /etc/tacit-keys/* /run/tacit
mkdir -p "$TACIT_HOME/stores/{{ . }}"
chmod -R go= "$TACIT_HOME"
ln -sf /run/tacit/key "$TACIT_HOME/stores/{{ . }}/key"
ln -sfn /run/tacit "$TACIT_HOME/access"
test -s /run/tacit/key || { echo "error: proxy.keySecret has no entry named key" >&2; exit 1; }
{{- end -}}

{{/* The pod of a server or a worker. It takes the chart's context, the role and the arguments. */}}
{{- define "tacit.proxyPod" -}}
{{- $values := (index . 0).Values }}
{{- $role := index . 1 }}
{{- $own := get $values $role }}
{{- $proxy := $values.proxy }}
{{- $selector := include "tacit.selector" (list (index . 0).Release.Name $role) }}
{{- $image := required "give an image that has tacit on its PATH, with --set image=NAME" $values.image }}
{{- $env := list (dict "name" "TACIT_HOME" "value" "/var/lib/tacit/home") }}
{{- $env = append $env (dict "name" "TACIT_CACHE" "value" "/var/cache/tacit") }}
{{- if $proxy.passphraseSecret }}
  {{- $env = append $env (dict "name" "TACIT_PASSPHRASE_FILE" "value" "/run/tacit/passphrase") }}
{{- end -}}
metadata:
  labels: {{- $selector | nindent 4 }}
spec:
  {{- with $values.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
  {{- with $proxy.serviceAccountName }}
  serviceAccountName: {{ quote . }}
  {{- end }}
  automountServiceAccountToken: false
  # Kubernetes would add variables named TACIT_*, for a release called tacit.
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  securityContext: {{ toJson $values.podSecurityContext }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- $selector | nindent 10 }}
  initContainers:
    - name: key
      image: {{ quote $image }}
      command: [sh, -ec]
      args: {{ include "tacit.placeKey" $proxy.storeId | list | toRawJson }}
      env: {{ toJson $env }}
      resources: {{ toJson $own.resources }}
      securityContext: {{ toJson $values.securityContext }}
      volumeMounts:
        - name: state
          mountPath: /var/lib/tacit
        - name: keys
          mountPath: /run/tacit
        - name: secrets
          mountPath: /etc/tacit-keys
          readOnly: true
  containers:
    - name: {{ $role }}
      image: {{ quote $image }}
      command: [tacit]
      args: {{ concat (index . 2) $own.extraArgs | toStrings | toJson }}
      env: {{ toJson $env }}
      {{- with $proxy.storeSecret }}
      envFrom:
        - secretRef:
            name: {{ quote . }}
      {{- end }}
      {{- if eq $role "proxy" }}
      ports:
        - name: redis
          containerPort: 6379
        - name: metrics
          containerPort: 9379
        {{- if int $values.worker.replicas }}
        - name: workers
          containerPort: 7380
        {{- end }}
      livenessProbe:
        httpGet:
          path: /healthz
          port: metrics
        timeoutSeconds: 5
        failureThreshold: 6
      # A takeover is over only when this has noticed it.
      readinessProbe:
        httpGet:
          path: /readyz
          port: metrics
        periodSeconds: 1
      {{- end }}
      resources: {{ toJson $own.resources }}
      securityContext: {{ toJson $values.securityContext }}
      volumeMounts:
        - name: state
          mountPath: /var/lib/tacit
        - name: cache
          mountPath: /var/cache/tacit
        - name: keys
          mountPath: /run/tacit
          readOnly: true
        {{- if eq $role "proxy" }}
        - name: config
          mountPath: /etc/tacit
          readOnly: true
        {{- end }}
        {{- range $values.extraVolumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    # On the node's own disk, since whoever runs a network volume would see what is read.
    - name: cache
      emptyDir: {}
    - name: keys
      emptyDir:
        medium: Memory
    - name: secrets
      projected:
        defaultMode: 0440
        sources:
          - secret:
              name: {{ required "give the key's Secret in proxy.keySecret" $proxy.keySecret | quote }}
          {{- with $proxy.passphraseSecret }}
          - secret:
              name: {{ quote . }}
              items:
                - key: passphrase
                  path: passphrase
          {{- end }}
    {{- if eq $role "proxy" }}
    - name: config
      secret:
        secretName: {{ required "give a config with users in proxy.configSecret" $proxy.configSecret | quote }}
        defaultMode: 0440
    {{- else }}
    # A worker reads no log, and so has no pin to keep.
    - name: state
      emptyDir: {}
    {{- end }}
    {{- range $values.extraVolumes }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}
