tasks:
  - id: 1
    title: Design the schema
    description: Tables, keys and "views"
    status: done
    priority: 1
    labels: [db]
  - id: 2
    title: Build the API
    description: |
      Keep it small.
      Two routes.
    priority: 0
    labels: [api, python]
    depends_on: [1]
  - id: 4.10
    title: Draw the crème brûlée
    priority: low
    labels: [ui]
    depends_on: [1, 2]
  - id: 4.1
    title: List the menu
    priority: 2
    parent: 2
  - id: 5
    title: Support fax
    status: cancelled
    priority: 4
