// What the map can be coloured by.

import { colour } from "../../shell/preferences.js";

const SHADES = 32;

export const COLOURINGS = {
  status: { label: "Status" },
  utilisation: { label: "Utilisation", metric: "utilization_percent", unit: "%", palette: "heat", low: 0, high: 100 },
  temperature: { label: "Temperature", metric: "temperature_celsius", unit: "°C", palette: "warm", low: 30, high: 95 },
  power: { label: "Power", metric: "power_watts", unit: "W", palette: "warm", low: 0 },
  nic: { label: "NIC traffic", metric: "nic_gigabits", unit: "Gb/s", palette: "heat" },
};

/** {low, high, stops, shadeOf(value)}. An end that is not fixed is a round number beyond the values, though never
 *  so near the other that noise looks like a difference. */
export function scaleOf({ palette, low, high }, values) {
  if (!high) {
    const highest = values.reduce((most, value) => Math.max(most, value ?? 0), 1);
    const lowest = values.reduce((least, value) => Math.min(least, value ?? least), 0.65 * highest);
    const step = Math.max(1, 10 ** Math.floor(Math.log10(highest / 3)));
    high = Math.ceil(highest / step) * step;
    low ??= Math.floor(lowest / step) * step;
  }
  const stops = [0, 1, 2, 3, 4].map((stop) => colour(`${palette}-${stop}`));
  const channels = stops.map((stop) => [1, 3, 5].map((at) => parseInt(stop.slice(at, at + 2), 16)));
  const shades = Array.from({ length: SHADES + 1 }, (_, shade) => {
    const place = (4 * shade) / SHADES;
    const from = Math.min(3, Math.floor(place));
    return `rgb(${channels[from].map((start, at) => Math.round(start + (channels[from + 1][at] - start) * (place - from)))})`;
  });
  const shadeOf = (value) => shades[Math.round(SHADES * Math.min(1, Math.max(0, (value - low) / (high - low))))];
  return { low, high, stops, shadeOf };
}
