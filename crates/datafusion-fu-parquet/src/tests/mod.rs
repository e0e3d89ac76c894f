mod damaged;
mod files;
mod reading;
