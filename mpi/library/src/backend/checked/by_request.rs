//! A map from requests whose memory depends only on what it holds, and on the largest request so far.

use rendez_model::Request;

/// Each value is boxed, so that an empty slot is all zeroes.
pub(super) struct ByRequest<T> {
    slots: Vec<Option<Box<T>>>,
    len: usize,
}

impl<T> ByRequest<T> {
    pub fn with_room(requests: usize) -> Self {
        ByRequest { slots: std::iter::repeat_with(|| None).take(requests).collect(), len: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, request: &Request) -> Option<&T> {
        self.slots.get(request.index())?.as_deref()
    }

    pub fn contains_key(&self, request: &Request) -> bool {
        self.get(request).is_some()
    }

    pub fn insert(&mut self, request: Request, value: T) {
        if self.slots.len() <= request.index() {
            self.slots.resize_with((request.index() + 1).next_power_of_two(), || None);
        }
        self.len += usize::from(self.slots[request.index()].replace(Box::new(value)).is_none());
    }

    pub fn remove(&mut self, request: &Request) -> Option<T> {
        let value = self.slots.get_mut(request.index())?.take()?;
        self.len -= 1;
        Some(*value)
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.len) > 0 {
            self.slots.fill_with(|| None);
        }
    }

    /// In ascending order.
    pub fn keys(&self) -> impl Iterator<Item = Request> {
        (0..).map(Request).filter(|request| self.contains_key(request)).take(self.len)
    }
}

impl<T> std::ops::Index<&Request> for ByRequest<T> {
    type Output = T;

    fn index(&self, request: &Request) -> &T {
        self.get(request).expect("the request is pending")
    }
}
