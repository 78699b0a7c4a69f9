// The same server is another origin under its other name.
await import(import.meta.resolve("./by_path.js").replace("127.0.0.1", "localhost"));
