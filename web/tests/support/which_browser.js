// The same tests run in Chromium and, with KILN_BROWSER=firefox, in Firefox.
export const IN_FIREFOX = process.env.KILN_BROWSER === "firefox";

/** The options of a test that is left out in Firefox. */
export const notInFirefox = (reason) => ({ skip: IN_FIREFOX && reason });

/** What Kiln calls the software adapter. Firefox says nothing about any. */
export const ADAPTER = IN_FIREFOX ? "unnamed adapter" : "google swiftshader";
export const PROFILE = IN_FIREFOX ? "software" : "swiftshader";

/** Under remote control, Firefox often hangs where a worker starts a worker, with or without Kiln. */
export const CAN_NEST_WORKERS = !IN_FIREFOX;
