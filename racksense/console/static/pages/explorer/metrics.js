// The GPU metrics that can be compared, by the API's names.

export const METRICS = {
  utilization_percent: { label: "Utilisation", unit: "%" },
  memory_percent: { label: "Memory in use", unit: "%" },
  temperature_celsius: { label: "Temperature", unit: "°C" },
  memory_temperature_celsius: { label: "Memory temperature", unit: "°C" },
  power_watts: { label: "Power", unit: "W" },
  sm_clock_mhz: { label: "SM clock", unit: "MHz" },
  idle_percent: { label: "Idle", unit: "%" },
  throttled_percent: { label: "Throttled", unit: "%" },
};
