//! Closing a connection whose request's body was not read.
//!
//! actix does so by itself, unless a chunked body has been dropped: then it waits for the rest, with
//! no time limit. So the request's body is kept until the reply has been sent.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::middleware::Next;
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};

pub struct Reply {
    body: BoxBody,
    _request_body: Rc<RefCell<Payload>>,
}

impl MessageBody for Reply {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}

pub async fn keep_until_replied(
    mut request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse<Reply>> {
    let kept = Rc::new(RefCell::new(request.take_payload()));
    let lent = kept.clone();
    let lent = stream::poll_fn(move |context| lent.borrow_mut().poll_next_unpin(context));
    request.set_payload(Payload::Stream { payload: Box::pin(lent) });
    let response = next.call(request).await?;
    Ok(response.map_body(|_, body| Reply { body: body.boxed(), _request_body: kept }))
}
