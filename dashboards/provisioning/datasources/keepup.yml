{
 "apiVersion": 1,
 "datasources": [
  {
   "type": "grafana-postgresql-datasource",
   "uid": "keepup",
   "name": "keepup",
   "access": "proxy",
   "url": "postgres:5432",
   "user": "keepup_reader",
   "jsonData": {
    "database": "keepup",
    "sslmode": "disable"
   },
   "isDefault": true,
   "secureJsonData": {
    "password": "$READER_PASSWORD"
   }
  }
 ]
}
