// The demo site's pages that need no hub. They share one browser and one build of the site.
import "./check_page.js";
import "./home_page.js";
import "./measure_page.js";
import "./video_page.js";
