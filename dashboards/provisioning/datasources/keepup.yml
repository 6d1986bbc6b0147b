apiVersion: 1
datasources:
  - name: keepup
    uid: keepup
    type: grafana-postgresql-datasource
    url: postgres:5432
    user: keepup_reader
    isDefault: true
    jsonData: {database: keepup, sslmode: disable}
    secureJsonData:
      password: $READER_PASSWORD
