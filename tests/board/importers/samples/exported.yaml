tallyboard_plan: 1
tasks:
  - id: menu
    title: Draw the crème brûlée
    state: done
    labels: ["no", ui]

  - id: "1e3"
    title: "Order: one dish"
    priority: 0
    parent: menu
    gates: [launch]
    body: |2-
        Keep it small.

      - [ ] Two routes
