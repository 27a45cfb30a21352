apiVersion: v1
kind: Service
metadata:
  name: tallyboard
spec:
  selector: {app.kubernetes.io/name: tallyboard}
  # A sign-in to the web board lives in one server. Agents may go to any.
  sessionAffinity: ClientIP
  ports:
    - {name: https, port: 7437, targetPort: https}
