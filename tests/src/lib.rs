//! Tests and benchmark of firmld.
