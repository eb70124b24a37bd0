import { startControls } from "./controls.js";
import { startDome } from "./dome.js";
import { startDownloads } from "./downloads.js";
import { startFiles } from "./files.js";
import { startGuides } from "./guides.js";
import { startMarks } from "./marks.js";
import { complain } from "./messages.js";
import { startPicture } from "./picture.js";
import { startRelight } from "./relight.js";

const tabs = document.querySelectorAll("[role=tab]");
for (const tab of tabs) {
  tab.onclick = () => {
    document.body.dataset.mode = tab.dataset.mode;
    for (const each of tabs) each.ariaSelected = each === tab;
  };
}

startPicture();
startGuides();
startMarks();
startDome();
startControls();
startFiles();
startRelight();
startDownloads().catch(complain);
