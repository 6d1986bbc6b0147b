{
 "apiVersion": 1,
 "providers": [
  {
   "name": "keepup",
   "folder": "keepup",
   "type": "file",
   "options": {
    "path": "/etc/grafana/provisioning/dashboards/keepup"
   }
  }
 ]
}
