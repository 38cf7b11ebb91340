/** The first runs as the view opens, so it must not sort: that would read the whole registry. */
export const EXAMPLES = [
  {
    title: "Accuracy, and where each figure is from",
    text: `SELECT ?id ?status ?accuracy ?origin {
  ?service el:id ?id ; el:status ?status ; dqv:hasQualityMeasurement ?figure .
  ?figure dqv:isMeasurementOf el:accuracy ; dqv:value ?accuracy ; el:origin ?origin .
}
LIMIT 100`,
  },
  {
    title: "Services by status",
    text: `SELECT ?status (COUNT(?service) AS ?services) {
  ?service el:status ?status .
}
GROUP BY ?status`,
  },
  {
    title: "Signals that have no stand-in",
    text: `SELECT ?feature ?property (SAMPLE(?service) AS ?only) {
  ?service el:observes ?signal .
  ?signal el:property ?property .
  { ?signal el:feature ?feature } UNION { ?service el:feature ?feature }
}
GROUP BY ?feature ?property
HAVING (COUNT(DISTINCT ?service) = 1)
ORDER BY ?feature`,
  },
  {
    title: "Services that deliver a pattern",
    text: `SELECT ?service ?pattern ?price {
  ?service el:pattern ?pattern .
  OPTIONAL { ?service el:price ?price }
}`,
  },
  { title: "Is anything down?", text: `ASK { ?service el:status "down" }` },
  {
    title: "A few services, as Turtle",
    text: `DESCRIBE ?service { ?service a el:Service }
LIMIT 3`,
  },
] as const;
