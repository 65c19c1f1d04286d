import { connect } from "./bridge.js";
import { drawRequests, questionView } from "./requests.js";

connect((/** @type {{ questions?: import("./requests.js").Question[], nextCursor?: string }} */ { questions = [], nextCursor }) => {
  drawRequests(questions.map((question) => ({ device: question.deviceName, view: questionView(question) })), Boolean(nextCursor));
});
