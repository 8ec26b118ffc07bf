//! A list in name order, cut into immutable pages. A change builds one page anew, however long the list is.

use std::sync::Arc;

/// Fewer would cut a long reply into more copies; more would make each change cost more.
const MAX_ITEMS: usize = 32;

/// A page of large items has fewer of them.
pub(super) const MAX_PAGE_BYTES: usize = 256 << 10;

pub(super) trait Item {
    fn name(&self) -> &str;

    /// What it adds to a page.
    fn bytes(&self) -> usize;
}

pub(super) trait Page {
    type Item: Item;

    /// `items` is not empty. What is still right may be taken from the page that this one replaces.
    fn new(items: &[Arc<Self::Item>], replaced: Option<&Self>) -> Self;

    fn items(&self) -> &[Arc<Self::Item>];
}

pub(super) struct Pages<P>(pub Arc<[Arc<P>]>);

impl<P> Clone for Pages<P> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<P> Default for Pages<P> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<P: Page> Pages<P> {
    pub fn items(&self) -> impl Iterator<Item = &P::Item> {
        self.0.iter().flat_map(|page| page.items()).map(|item| &**item)
    }

    pub fn get(&self, name: &str) -> Option<&P::Item> {
        let items = self.0.get(page_of(&self.0, name))?.items();
        Some(&items[search(items, name).ok()?])
    }

    /// Puts items, and removes those given as `None`. The names must ascend.
    pub fn update<'n>(&mut self, changes: impl IntoIterator<Item = (&'n str, Option<Arc<P::Item>>)>) {
        let (mut changes, mut rest) = (changes.into_iter().peekable(), &*self.0);
        let mut pages = Vec::with_capacity(rest.len() + 1);
        while let Some(&(name, _)) = changes.peek() {
            pages.extend_from_slice(rest.split_off(..page_of(rest, name)).unwrap_or_default());
            let (mut items, replaced) = (Vec::with_capacity(MAX_ITEMS + 1), rest.first());
            // A page that has shrunk takes in the next.
            loop {
                items.extend_from_slice(rest.split_off_first().map_or(&[], |page| page.items()));
                let end = rest.first().map(|next| next.items()[0].name());
                while let Some((name, item)) = changes.next_if(|&(name, _)| end.is_none_or(|end| name < end))
                {
                    let held = search(&items, name).map_or_else(|at| at..at, |at| at..at + 1);
                    items.splice(held, item);
                }
                if rest.is_empty() || weight(&items) >= MAX_PAGE_BYTES / 4 {
                    break;
                }
            }
            cut(&items, replaced.map(|page| &**page), &mut pages);
        }
        pages.extend_from_slice(rest);
        self.0 = pages.into();
    }
}

/// The page that has a name, or would take it.
fn page_of<P: Page>(pages: &[Arc<P>], name: &str) -> usize {
    pages.partition_point(|page| page.items()[0].name() <= name).saturating_sub(1)
}

fn search(items: &[Arc<impl Item>], name: &str) -> Result<usize, usize> {
    items.binary_search_by(|item| item.name().cmp(name))
}

fn weight(items: &[Arc<impl Item>]) -> usize {
    items.iter().map(|item| item.bytes().max(MAX_PAGE_BYTES / MAX_ITEMS)).sum()
}

fn cut<P: Page>(items: &[Arc<P::Item>], replaced: Option<&P>, pages: &mut Vec<Arc<P>>) {
    if items.len() > 1 && weight(items) > MAX_PAGE_BYTES {
        let (front, back) = items.split_at(items.len() / 2);
        cut(front, replaced, pages);
        cut(back, replaced, pages);
    } else if !items.is_empty() {
        pages.push(Arc::new(P::new(items, replaced)));
    }
}
