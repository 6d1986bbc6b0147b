{
 "apiVersion": 1,
 "groups": [
  {
   "orgId": 1,
   "name": "keepup",
   "folder": "keepup",
   "interval": "1m",
   "rules": [
    {
     "uid": "keepup-quality",
     "title": "Quality has fallen",
     "condition": "B",
     "data": [
      {
       "refId": "A",
       "datasourceUid": "keepup",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "A",
        "datasource": {
         "type": "grafana-postgresql-datasource",
         "uid": "keepup"
        },
        "editorMode": "code",
        "format": "table",
        "rawQuery": true,
        "rawSql": "SELECT stream, CAST(coalesce((SELECT -((CASE WHEN bleu_correct_1 = 0 OR bleu_total_4 = 0 THEN 0 ELSE 100 * CASE WHEN bleu_output_length >= bleu_reference_length THEN 1 WHEN bleu_reference_length > 500 * bleu_output_length THEN 0 ELSE exp(1 - bleu_reference_length / bleu_output_length) END * sqrt(sqrt(bleu_correct_1 * CASE WHEN bleu_correct_2 = 0 THEN 1 / 64.0 WHEN bleu_correct_3 = 0 THEN bleu_correct_2 / 8 WHEN bleu_correct_4 = 0 THEN bleu_correct_2 * bleu_correct_3 / 2 ELSE bleu_correct_2 * bleu_correct_3 * bleu_correct_4 END / bleu_total_1 / bleu_total_2 / bleu_total_3 / bleu_total_4)) END) - (CASE WHEN baseline_bleu_correct_1 = 0 OR baseline_bleu_total_4 = 0 THEN 0 ELSE 100 * CASE WHEN baseline_bleu_output_length >= baseline_bleu_reference_length THEN 1 WHEN baseline_bleu_reference_length > 500 * baseline_bleu_output_length THEN 0 ELSE exp(1 - baseline_bleu_reference_length / baseline_bleu_output_length) END * sqrt(sqrt(baseline_bleu_correct_1 * CASE WHEN baseline_bleu_correct_2 = 0 THEN 1 / 64.0 WHEN baseline_bleu_correct_3 = 0 THEN baseline_bleu_correct_2 / 8 WHEN baseline_bleu_correct_4 = 0 THEN baseline_bleu_correct_2 * baseline_bleu_correct_3 / 2 ELSE baseline_bleu_correct_2 * baseline_bleu_correct_3 * baseline_bleu_correct_4 END / baseline_bleu_total_1 / baseline_bleu_total_2 / baseline_bleu_total_3 / baseline_bleu_total_4)) END)) FROM ( SELECT CAST(sum(segments) AS double precision) AS segments, CAST(sum(bleu_output_length) AS double precision) AS bleu_output_length, CAST(sum(bleu_reference_length) AS double precision) AS bleu_reference_length, CAST(sum(bleu_correct_1) AS double precision) AS bleu_correct_1, CAST(sum(bleu_correct_2) AS double precision) AS bleu_correct_2, CAST(sum(bleu_correct_3) AS double precision) AS bleu_correct_3, CAST(sum(bleu_correct_4) AS double precision) AS bleu_correct_4, CAST(sum(bleu_total_1) AS double precision) AS bleu_total_1, CAST(sum(bleu_total_2) AS double precision) AS bleu_total_2, CAST(sum(bleu_total_3) AS double precision) AS bleu_total_3, CAST(sum(bleu_total_4) AS double precision) AS bleu_total_4, CAST(sum(baseline_bleu_output_length) AS double precision) AS baseline_bleu_output_length, CAST(sum(baseline_bleu_reference_length) AS double precision) AS baseline_bleu_reference_length, CAST(sum(baseline_bleu_correct_1) AS double precision) AS baseline_bleu_correct_1, CAST(sum(baseline_bleu_correct_2) AS double precision) AS baseline_bleu_correct_2, CAST(sum(baseline_bleu_correct_3) AS double precision) AS baseline_bleu_correct_3, CAST(sum(baseline_bleu_correct_4) AS double precision) AS baseline_bleu_correct_4, CAST(sum(baseline_bleu_total_1) AS double precision) AS baseline_bleu_total_1, CAST(sum(baseline_bleu_total_2) AS double precision) AS baseline_bleu_total_2, CAST(sum(baseline_bleu_total_3) AS double precision) AS baseline_bleu_total_3, CAST(sum(baseline_bleu_total_4) AS double precision) AS baseline_bleu_total_4 FROM blocks WHERE blocks.stream = streams.stream AND size = 100 AND block > (SELECT max(block) - 10 FROM blocks WHERE blocks.stream = streams.stream AND size = 100)) AS sums WHERE segments >= 500 AND extract(epoch FROM now() - heard) < 86400), 0) AS double precision) AS value FROM streams"
       }
      },
      {
       "refId": "B",
       "datasourceUid": "__expr__",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [
         {
          "evaluator": {
           "type": "gt",
           "params": [
            1
           ]
          }
         }
        ]
       }
      }
     ],
     "for": "2m",
     "noDataState": "OK",
     "execErrState": "Error",
     "annotations": {
      "summary": "{{ $labels.stream }}: On the last 1,000 sentences the adapted model is over 1 BLEU below the frozen one."
     }
    },
    {
     "uid": "keepup-forgetting",
     "title": "The model is forgetting",
     "condition": "B",
     "data": [
      {
       "refId": "A",
       "datasourceUid": "keepup",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "A",
        "datasource": {
         "type": "grafana-postgresql-datasource",
         "uid": "keepup"
        },
        "editorMode": "code",
        "format": "table",
        "rawQuery": true,
        "rawSql": "SELECT stream, CAST(coalesce((SELECT max(-gain) FROM (SELECT *, row_number() OVER (PARTITION BY name ORDER BY wall_time DESC) AS recency FROM tests WHERE tests.stream = streams.stream) AS results WHERE recency = 1 AND extract(epoch FROM now() - heard) < 86400), 0) AS double precision) AS value FROM streams"
       }
      },
      {
       "refId": "B",
       "datasourceUid": "__expr__",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [
         {
          "evaluator": {
           "type": "gt",
           "params": [
            2
           ]
          }
         }
        ]
       }
      }
     ],
     "for": "2m",
     "noDataState": "OK",
     "execErrState": "Error",
     "annotations": {
      "summary": "{{ $labels.stream }}: A test set scores over 2 BLEU below the base model."
     }
    },
    {
     "uid": "keepup-refusals",
     "title": "Stages are being refused",
     "condition": "B",
     "data": [
      {
       "refId": "A",
       "datasourceUid": "keepup",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "A",
        "datasource": {
         "type": "grafana-postgresql-datasource",
         "uid": "keepup"
        },
        "editorMode": "code",
        "format": "table",
        "rawQuery": true,
        "rawSql": "SELECT stream, CAST(coalesce((SELECT count(*) FROM decisions WHERE decisions.stream = streams.stream AND kind = 'refused' AND extract(epoch FROM now() - heard) < 86400 AND sentences IS NOT NULL AND position > (SELECT coalesce(max(position), -1) FROM decisions WHERE decisions.stream = streams.stream AND kind = 'promoted')), 0) AS double precision) AS value FROM streams"
       }
      },
      {
       "refId": "B",
       "datasourceUid": "__expr__",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [
         {
          "evaluator": {
           "type": "gt",
           "params": [
            2
           ]
          }
         }
        ]
       }
      }
     ],
     "for": "2m",
     "noDataState": "OK",
     "execErrState": "Error",
     "annotations": {
      "summary": "{{ $labels.stream }}: The gate has refused three stages or more since it last promoted one."
     }
    },
    {
     "uid": "keepup-lag",
     "title": "The trainer is behind",
     "condition": "B",
     "data": [
      {
       "refId": "A",
       "datasourceUid": "keepup",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "A",
        "datasource": {
         "type": "grafana-postgresql-datasource",
         "uid": "keepup"
        },
        "editorMode": "code",
        "format": "table",
        "rawQuery": true,
        "rawSql": "SELECT stream, CAST(coalesce(CASE WHEN extract(epoch FROM now() - behind_since) > 900 THEN CASE WHEN cut > coalesce(counted, 0) THEN cut - coalesce(counted, 0) ELSE 0 END END, 0) AS double precision) AS value FROM streams"
       }
      },
      {
       "refId": "B",
       "datasourceUid": "__expr__",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [
         {
          "evaluator": {
           "type": "gt",
           "params": [
            10000
           ]
          }
         }
        ]
       }
      }
     ],
     "for": "2m",
     "noDataState": "OK",
     "execErrState": "Error",
     "annotations": {
      "summary": "{{ $labels.stream }}: Over 10,000 sentences wait, and the trainer has not caught up for 15 minutes."
     }
    },
    {
     "uid": "keepup-silence",
     "title": "The trainer is silent",
     "condition": "B",
     "data": [
      {
       "refId": "A",
       "datasourceUid": "keepup",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "A",
        "datasource": {
         "type": "grafana-postgresql-datasource",
         "uid": "keepup"
        },
        "editorMode": "code",
        "format": "table",
        "rawQuery": true,
        "rawSql": "SELECT stream, CAST(coalesce(CASE WHEN CASE WHEN cut > coalesce(counted, 0) THEN cut - coalesce(counted, 0) ELSE 0 END = 0 THEN 0 WHEN heard > behind_since THEN extract(epoch FROM now() - heard) ELSE extract(epoch FROM now() - behind_since) END, 0) AS double precision) AS value FROM streams"
       }
      },
      {
       "refId": "B",
       "datasourceUid": "__expr__",
       "relativeTimeRange": {
        "from": 600,
        "to": 0
       },
       "model": {
        "refId": "B",
        "type": "threshold",
        "expression": "A",
        "conditions": [
         {
          "evaluator": {
           "type": "gt",
           "params": [
            3600
           ]
          }
         }
        ]
       }
      }
     ],
     "for": "2m",
     "noDataState": "OK",
     "execErrState": "Error",
     "annotations": {
      "summary": "{{ $labels.stream }}: Work has waited for an hour, in which the trainer has published nothing."
     }
    }
   ]
  }
 ]
}
