// The explorer's metrics by the API's names, from the catalogue of fields: {label, unit, device, hasMean}.

export const METRICS = JSON.parse(document.querySelector("meta[name=metrics]").content);
