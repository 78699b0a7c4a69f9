// Sends what it hears to the page.
/* global AudioWorkletProcessor, registerProcessor */
registerProcessor(
  "recorder",
  class extends AudioWorkletProcessor {
    process([[samples]]) {
      if (samples) this.port.postMessage(samples);
      return true;
    }
  },
);
