untidy_rows: keep
source: Lombard Grid
license: cc-by-4.0
domains: [Spoken]
dataset: Cerru02/LombardGrid-Retrieval@a21a537577170e6912c3b6ab0d593e1312562c03
family: retrieval
shape: linked_tables
clips: 1080
video_seconds: 2773.3

tasks:
  LombardGridA2VRetrieval:
    category: a2v
    queries:
      - {config: media, id: audio_id, rows_by: {link_column: audio_id, table_column: audio_id}}
    documents:
      - config: media
        id: front_video_id
        columns: {video: front_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
      - config: media
        id: profile_video_id
        columns: {video: profile_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
    links: {config: matching_utterances, pairs: [[audio_id, front_video_id], [audio_id, profile_video_id]]}
    prompt:
      query: Retrieve the frontal and profile videos matching this audio utterance.
  LombardGridV2ARetrieval:
    category: v2a
    queries:
      - config: media
        id: front_video_id
        columns: {video: front_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
      - config: media
        id: profile_video_id
        columns: {video: profile_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
    documents:
      - {config: media, id: audio_id, rows_by: {link_column: audio_id, table_column: audio_id}}
    links: {config: matching_utterances, pairs: [[front_video_id, audio_id], [profile_video_id, audio_id]]}
    prompt:
      query: Retrieve the audio matching this video utterance.
  LombardGridV2VRetrieval:
    category: v2v
    queries:
      - config: media
        id: front_video_id
        columns: {video: front_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
    documents:
      - config: media
        id: profile_video_id
        columns: {video: profile_video}
        rows_by: {link_column: audio_id, table_column: audio_id}
    links: {config: matching_utterances, pairs: [[front_video_id, profile_video_id]]}
    prompt:
      query: Retrieve the profile-view video matching this frontal-view utterance.
  LombardGridVA2VARetrieval:
    category: va2va
    queries:
      - config: media
        id: recording_id
        columns: {video: front_video}
        rows_by: {link_column: plain_recording_id, table_column: recording_id}
    documents:
      - config: media
        id: recording_id
        columns: {video: front_video}
        rows_by: {link_column: lombard_recording_id, table_column: recording_id}
    links: {config: condition_pairs, pairs: [[plain_recording_id, lombard_recording_id]]}
    prompt:
      query: Retrieve the Lombard video and audio matching this plain-speech video and audio utterance.
    video_seconds: 2755.8
