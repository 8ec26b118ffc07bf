//! Who sends a message to whom. It is in the header, so that a stranger's body is never parsed.

use super::format::{GroupId, StoreId};
use super::store::Store;
use crate::controller::peer_list::PeerList;
use crate::net::remoting::Request;
use crate::wire::code::controller::request::RAFT_MESSAGE;

const VERSION: &str = "2";

pub struct Envelope {
    pub from: String,
    pub(super) group_id: Option<GroupId>,
    pub(super) from_store: Option<StoreId>,
    to_store: Option<StoreId>,
}

impl Envelope {
    pub fn seal(list: &PeerList, store: &Store, to: &str, to_store: Option<StoreId>) -> Request {
        let request = (Request::new(RAFT_MESSAGE).field("raftVersion", VERSION))
            .field("group", &list.group)
            .field("from", &list.own_name)
            .field("fromStore", store.id())
            .field("to", to);
        let request = store.group_id().into_iter().fold(request, |request, id| request.field("groupId", id));
        to_store.into_iter().fold(request, |request, id| request.field("toStore", id))
    }

    /// Succeeds if the message is for a node of this name.
    pub fn open<'a>(list: &PeerList, field: impl Fn(&str) -> Option<&'a str>) -> Result<Self, String> {
        let text = |name| field(name).unwrap_or_default();
        for (name, expected) in [("raftVersion", VERSION), ("group", &list.group), ("to", &list.own_name)] {
            if text(name) != expected {
                return Err(format!("its {name} is \"{:.200}\", but here it is {expected:?}", text(name)));
            }
        }
        let id =
            |name| field(name).map(str::parse).transpose().map_err(|_| format!("its {name} is no number"));
        Ok(Self {
            from: text("from").to_owned(),
            group_id: id("groupId")?,
            from_store: id("fromStore")?,
            to_store: id("toStore")?,
        })
    }

    /// Succeeds if the message is for this very store. One that has no group yet joins the sender's.
    pub async fn admit(&self, store: &Store) -> Result<(), String> {
        let to_store = self.to_store.ok_or("it names no store")?;
        if to_store != store.id() {
            return Err(format!("it is for store {to_store}, and this is store {}", store.id()));
        }
        let own = match self.group_id {
            Some(group_id) => Some(store.join(group_id).await.map_err(|error| error.to_string())?),
            None => store.group_id(),
        };
        match (self.group_id, own) {
            (Some(theirs), Some(own)) if theirs != own => {
                Err(format!("it is from group {theirs}, and this store belongs to group {own}"))
            }
            (None, Some(own)) => Err(format!("it names no group, and this store belongs to group {own}")),
            _ => Ok(()),
        }
    }
}
