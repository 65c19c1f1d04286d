import { connect } from "./bridge.js";
import { approvalView, drawRequests } from "./requests.js";

connect((/** @type {{ approvals?: import("./requests.js").Approval[], nextCursor?: string }} */ { approvals = [], nextCursor }) => {
  drawRequests(approvals.map((approval) => ({ device: approval.deviceName, view: approvalView(approval) })), Boolean(nextCursor));
});
