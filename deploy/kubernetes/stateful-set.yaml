# Each server keeps a volume for its saved head, which shows when the database has lost events.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tallyboard
spec:
  replicas: 2
  serviceName: tallyboard
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tallyboard}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tallyboard}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tallyboard}
      containers:
        - name: serve
          image: tallyboard
          args: [serve]
          envFrom:
            - configMapRef: {name: tallyboard}
            # For PGPASSWORD, and the AWS_ variables of a board with a bucket.
            - secretRef: {name: tallyboard}
          env:
            # By name too: without it, each pod would serve a board of its own.
            - name: TALLYBOARD_BOARD
              valueFrom:
                secretKeyRef: {name: tallyboard, key: TALLYBOARD_BOARD}
            - {name: TALLYBOARD_SERVE_TLS_CERT, value: /tls/tls.crt}
            - {name: TALLYBOARD_SERVE_TLS_KEY, value: /tls/tls.key}
          ports:
            - {name: https, containerPort: 7437}
          # Probes send the pod's address as Host, which these routes accept.
          startupProbe:
            # After an upgrade, the first server may rebuild the projections before it answers.
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            # Not /readyz: a restart does not fix the database.
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              # Until every node has stopped sending it new connections.
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: state, mountPath: /data}
      volumes:
        - name: tls
          secret: {secretName: tallyboard-tls, defaultMode: 0440}
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
