//! The `client_reference_id` that ties a checkout to a workspace. Anyone can type one into a payment link, so it is
//! signed. Stripe drops one that is over 200 characters or has anything but letters, digits, `-` and `_`.

use uuid::Uuid;

use crate::domain::Core;
use crate::infra::secrets::same;

pub(in crate::domain::plans) fn reference(core: &Core, workspace: Uuid, owner: Uuid) -> String {
    let mac = core.key.sign("checkout", &[workspace.as_bytes(), owner.as_bytes()]);
    format!("{workspace}_{owner}_{}", hex::encode(mac))
}

/// The workspace, and the owner who was shown the link.
pub(super) fn read(core: &Core, given: &str) -> Option<(Uuid, Uuid)> {
    let mut ids = given.split('_').map(|id| id.parse().ok());
    let (workspace, owner) = (ids.next()??, ids.next()??);
    same(given, reference(core, workspace, owner)).then_some((workspace, owner))
}
