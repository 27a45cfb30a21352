# Servers for a board in your own PostgreSQL. See docs/teams.md for the two secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - stateful-set.yaml
  - service.yaml
  - disruption-budget.yaml
images:
  - name: tallyboard
    newName: registry.example.com/tallyboard
    newTag: your-tag
configMapGenerator:
  - name: tallyboard
    literals:
      - TALLYBOARD_SERVE_ALLOW_HOST=board.example.com
