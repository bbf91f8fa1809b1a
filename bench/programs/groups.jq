# Builds objects, sends them through JSON text, then groups and sums them.
[range(16000) | {id: ., team: "team\(. % 101)", scores: [range(. % 7) * 3], place: {city: "city\(. % 499)"}}]
| tojson
| fromjson
| map(. + {total: (.scores | add // 0)} | del(.scores))
| group_by(.team)
| map({team: .[0].team, total: (map(.total) | add), cities: (map(.place.city) | unique | length)})
| map(.total + .cities)
| add
